# shellcheck shell=bash
# Set up new namespaces so that the node's daemons cannot change the machine. Sourced by `init`.

# The kubelet and CNI write to fixed paths. What COMMAND writes there is also discarded.
isolate_files() {
    local path layer
    mount -t tmpfs -o mode=755 tmpfs /run
    for path in /var/lib /var/log; do
        layer=/run/overlays$path
        mkdir -p "$layer"/{upper,work}
        mount -t overlay -o "lowerdir=$path,upperdir=$layer/upper,workdir=$layer/work" \
            overlay "$path"
    done
}

# New mounts show only this network, and show this cgroup subtree as the root.
isolate_cgroups() {
    local controllers path
    umount --lazy /sys
    mount -t sysfs sysfs /sys
    mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
    while IFS=: read -r _ controllers _; do
        path=/sys/fs/cgroup/${controllers#name=}
        case $controllers in
        '') mount --mkdir -t cgroup2 cgroup2 "${path}unified" ;;
        name=*) mount --mkdir -t cgroup -o "none,$controllers" cgroup "$path" ;;
        *) mount --mkdir -t cgroup -o "$controllers" cgroup "$path" ;;
        esac
    done </proc/self/cgroup
}

# The kubelet sets these machine-wide sysctls, so it gets ordinary files in their place.
isolate_sysctls() {
    local key
    mkdir /run/sysctl
    for key in vm/{overcommit_memory,panic_on_oom} \
        kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
        cat "/proc/sys/$key" >"/run/sysctl/${key##*/}"
        mount --bind "/run/sysctl/${key##*/}" "/proc/sys/$key"
    done
}

# isolate_network NODE_ADDRESS/PREFIX SERVICE_CIDR
isolate_network() {
    ip link set lo up
    # The pod bridge also has the node's address, because not every kernel has dummy
    # links. Its MAC is fixed, because otherwise it would change when pods start and stop.
    ip link add cni0 address 02:00:00:00:00:01 up type bridge
    ip address add "$1" dev cni0
    # There is no default route, and a packet needs a route before iptables sees it.
    ip route add "$2" dev cni0
    # No proxy can be reached from here, and clients would send cluster traffic to it.
    unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
}
