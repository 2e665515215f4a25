# The query listener is published on 3306; the other three are added.
apiVersion: v1
kind: Service
metadata:
  name: starrocks-fe
  annotations:
    portkeeper.io/profile: starrocks-fe
spec:
  selector: {app: starrocks-fe}
  type: NodePort
  ports:
    - {name: query, port: 3306}
