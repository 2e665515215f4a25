# The unnamed port is named 8672, and a serving certificate is requested.
apiVersion: v1
kind: Service
metadata:
  name: qdr
  annotations:
    portkeeper.io/profile: qdr
    portkeeper.io/request-cert: "true"
spec:
  selector: {app: qdr}
  ports:
    - port: 8672
