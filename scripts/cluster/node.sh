# The first process of the cluster's own network, mount and PID namespaces. It ends when its stdin does, and the
# kernel then ends every other. $1 has the programs and the images, and $2 this run's configuration.
set -eu
cd "$2"

# The daemons have fixed paths in these folders, and the machine's must not be written.
mkdir cache
mount --bind "$1" cache
for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
mount --make-rshared /
PATH=$2/cache/programs/bin:$PATH

# The kubelet insists on these values. It is shown files that hold them, so the kernel's own stay as they are.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp /run/setting.XXXXXX)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

ip link set lo up
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add 10.244.0.1/24 dev cni0
ip link set cni0 up

start() { "$@" >"$1.log" 2>&1 </dev/null & }

start containerd --config containerd.toml
start etcd --data-dir /run/etcd
start kube-apiserver --etcd-servers http://localhost:2379 --advertise-address 10.244.0.1 --cert-dir certificates \
  --service-cluster-ip-range 10.96.0.0/24 --token-auth-file tokens.csv --authorization-mode RBAC \
  --service-account-issuer test --service-account-key-file accounts.key \
  --service-account-signing-key-file accounts.key --kubelet-preferred-address-types InternalIP \
  --disable-admission-plugins TaintNodesByCondition
(
  until kubectl --kubeconfig admin.yaml get --raw /readyz >/dev/null 2>&1; do sleep 1; done
  start kube-scheduler --kubeconfig admin.yaml --leader-elect=false --secure-port 0
  start kube-controller-manager --kubeconfig admin.yaml --leader-elect=false --secure-port 0 \
    --controllers serviceaccount-controller,resourcequota-controller,namespace-controller
  start kubelet --kubeconfig admin.yaml --config kubelet.yaml --hostname-override node --node-ip 10.244.0.1
) &

echo started
cat >/dev/null
