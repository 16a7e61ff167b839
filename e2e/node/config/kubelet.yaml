apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
tlsCertFile: /run/node/node.crt
tlsPrivateKeyFile: /run/node/node.key
authentication: {x509: {clientCAFile: /run/node/ca.crt}}
volumePluginDir: /run/node/volume-plugins
resolvConf: ""
# Without systemd, the node's cgroups are one subtree that can be removed in one step.
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
# No image collection and no eviction: a deleted image cannot be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%"}
