# zapd's configuration: zapd.yaml(5). Paths are relative to this file.
# Check it with "zapd -c zapd.yaml --check", and apply it with SIGHUP.

# As it stands, only this host can connect. Set up auth before you add the others.
listen:
  - "shm:/run/zapd/socket,mode=666"
  - "sock:localhost:20000"
#  - "sock:*:20000"
#  - "rdma:*:20001"
#  - "tls:*:20003"                # the only one that encrypts

# Where persistent regions are kept. A crash loses what was written since the last checkpoint.
state_dir: /var/lib/zapd
checkpoint_interval: 1m

# /metrics and /healthz, which show the regions' names to anyone who can connect.
#metrics: 127.0.0.1:9464

# error, warn, info or debug
log_level: info

# With this section, all that is not granted is denied. Without it, the regions belong to the
# daemon's user, except that anyone may read and write the one named default.
auth:
  anonymous: false
  admins: ["user:root"]           # over shm: sudo zapctl ls -x shm:/run/zapd/socket
#  keys:                          # from "zapctl keygen"; they must belong to the daemon's user
#    trainer: trainer.key
#    viewer: viewer.key

#regions:
#  - name: weights
#    size: 1GiB
#    versioned: true              # it holds one whole value at a time
#    persist: true
#    read: [viewer, "node*"]      # keys, certificates' names, user:NAME, or patterns of them
#    write: [trainer]             # writers may also read

#publish:                         # who may publish under which names, and read the result
#  - name: "node*/metrics"
#    write: ["node*"]
#    read: [viewer]

#collect:                         # versioned regions of other daemons, by name or pattern
#  - from: "sock:rack1:20000"
#    region: "*"
#    as: "rack1/*"
#    every: 1s
#    read: [viewer]

#tls:
#  cert: server.pem
#  key: server.key
#  ca: clients.pem                # then every client needs a certificate

#rdma:
#  device: mlx5_0:1:3             # by default, every device with an ACTIVE port

#io:
#  threads: 2
#  poll: adaptive                 # or sleep, or busy
#  cpus: [2, 3]

#limits:
#  memory: 16GiB                  # by default, half of what the host or the control group has
#  connections: 16384
#  regions: 65536
