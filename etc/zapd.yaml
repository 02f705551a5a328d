# The configuration of zapd; see zapd.yaml(5). Paths are relative to this file.
# Check this file with "zapd -c zapd.yaml --check", and send zapd SIGHUP to apply changes.
# Some settings, such as listen, need SIGUSR2, which restarts zapd in place and keeps its regions.

# With these addresses, only this host can connect. Set up auth before you enable more addresses.
listen:
  - "shm:/run/zapd/socket,mode=666"
  - "sock:localhost:20000"
#  - "sock:*:20000"
#  - "rdma:*:20001"
#  - "tls:*:20003"                # the only transport that encrypts

# The directory for the checkpoints of persistent regions.
# A crash loses what was written since the last checkpoint.
state_dir: /var/lib/zapd
checkpoint_interval: 1m

# Where to serve /metrics and /healthz. They show the names of regions and identities to anyone
# who can connect.
#metrics: 127.0.0.1:9464

# How much to log: error, warn, info or debug.
log_level: info

# With this section, zapd denies everything that is not granted. Without it, the regions belong to
# the daemon's user, except that anyone may read and write the region named default.
auth:
  anonymous: false
  admins: ["user:root"]           # over shm: sudo zapctl ls
#  keys:                          # files from "zapctl keygen", owned by the daemon's user
#    trainer: trainer.key
#    viewer: [viewer.key, viewer-old.key]   # either will do, while you rotate the key

#spaces:                          # a region belongs to the first space that its name matches
#  - name: "training/*"
#    owners: [trainer]            # may create, change and remove the regions here
#    read: [viewer]
#    memory: 8GiB                 # the quota for all of them together
#    regions: 1000                # by default, one for each 4 KiB of that memory
#    expire: 7d                   # removes a region that has gone unused for this long

#regions:
#  - name: weights
#    size: 1GiB
#    versioned: true              # the region holds one whole value at a time
#    persist: true
#    read: [viewer, "node*"]      # key names, certificate names, user:NAME, or patterns
#    write: [trainer]             # writers may also read

#publish:                         # who may publish under which names, and who may read them
#  - name: "node*/metrics"
#    write: ["node*"]
#    read: [viewer]

#collect:                         # versioned regions to pull from other daemons
#  - from: "sock:rack1:20000"
#    region: "*"
#    as: "rack1/*"
#    every: 1s
#    read: [viewer]

#cluster:                         # makes this daemon one of several; see zap-cluster(7)
#  etcd: ["https://etcd1:2379", "https://etcd2:2379", "https://etcd3:2379"]
#  name: zap                      # the same on every member, as auth, spaces and publish must be
#  member: node1                  # by default, the host's name
#  lease: 5s                      # about the time from a failure until others take over
#  advertise: ["sock:node1:20000"]   # by default, the addresses under listen
#  ca: etcd-ca.pem
#  cert: etcd-client.pem
#  key: etcd-client.key

#tls:
#  cert: server.pem
#  key: server.key
#  ca: clients.pem                # with ca, every client needs a certificate
#  crl: crl.pem                   # a revocation list from each authority in the clients' chains

#rdma:
#  device: mlx5_0:1:3             # by default, every device with an ACTIVE port

#io:
#  threads: 2
#  poll: adaptive                 # or sleep, or busy
#  cpus: [2, 3]

#limits:
#  memory: 16GiB                  # by default, half of the host's or control group's memory
#  connections: 16384
#  regions: 1000000
