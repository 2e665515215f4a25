# stock 1.34.3 create: REJECTED
# expect: deny port-protocol
apiVersion: v1
kind: Service
metadata:
  name: appproto-bad-syntax
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    appProtocol: my sql
