apiVersion: v1
kind: Service
metadata:
  name: lease-identity-metrics
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  # Each pod is scraped on its own, and one that is not Ready has the most to tell.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: lease-identity
  ports:
  - name: metrics
    port: 8080
    targetPort: metrics
