# Only the client port is exposed.
apiVersion: v1
kind: Service
metadata:
  name: qdr-external
  annotations:
    portkeeper.io/profile: qdr-external
spec:
  selector: {app: qdr-external}
  type: LoadBalancer
