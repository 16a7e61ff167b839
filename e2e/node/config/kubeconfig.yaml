apiVersion: v1
kind: Config
current-context: e2e
contexts:
- name: e2e
  context: {cluster: e2e, user: admin}
clusters:
- name: e2e
  cluster: {server: "https://10.244.0.1:6443", certificate-authority: ca.crt}
users:
- name: admin
  user: {client-certificate: node.crt, client-key: node.key}
