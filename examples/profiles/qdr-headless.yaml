# Created with clusterIP: None and the inter-router port.
apiVersion: v1
kind: Service
metadata:
  name: qdr-headless
  annotations:
    portkeeper.io/profile: qdr-headless
spec:
  selector: {app: qdr-headless}
