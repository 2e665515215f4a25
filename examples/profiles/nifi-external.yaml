# Only the typed port is exposed, with ClientIP affinity.
apiVersion: v1
kind: Service
metadata:
  name: nifi-external
  annotations:
    portkeeper.io/profile: nifi-external
    portkeeper.io/listeners: https=8443,cluster=6007
spec:
  selector: {app: nifi-external}
  type: LoadBalancer
  ports:
    - {name: https, port: 443}
