"""This package measures libzap against its peers. scripts/compare is its command line."""
