# All that the emulated machine runs: containerd, the kubelet, and a shell on its console for the test to type into.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t cgroup2 none /sys/fs/cgroup
mount --make-rshared /
mkdir -p /dev/shm /dev/mqueue /etc/cni/net.d /mnt/disk
mount -t tmpfs none /dev/shm
modprobe -a virtio_net overlay bridge br_netfilter veth

busybox ip link set lo up
busybox ip link set eth0 up
busybox ip address add 192.0.2.15/24 dev eth0
busybox ip route add default via 192.0.2.1
echo 1 > /proc/sys/net/ipv4/ip_forward
cp /lab/network.conflist /etc/cni/net.d/

containerd --config /lab/containerd.toml > /var/log/containerd.log 2>&1 &
until ctr version > /dev/null 2>&1; do sleep 1; done
for image in /lab/*.tar; do
  [ -e "$image.imported" ] || { ctr --namespace k8s.io images import "$image" && touch "$image.imported"; }
done

xargs kubelet < /lab/kubelet.flags > /var/log/kubelet.log 2>&1 &
exec sh
