apiVersion: v1
kind: Service
metadata:
  name: lease-identity-metrics
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  # Each pod is scraped separately, and the metrics of a pod that is not Ready matter most.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: lease-identity
  ports:
  - name: metrics
    port: 8080
    targetPort: metrics
