# The member port, with appProtocol tcp.
apiVersion: v1
kind: Service
metadata:
  name: hazelcast
  annotations:
    portkeeper.io/profile: hazelcast
spec:
  selector: {app: hazelcast}
  type: NodePort
