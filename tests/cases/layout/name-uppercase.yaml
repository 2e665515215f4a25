# stock 1.34.3 create: REJECTED
# expect: deny port-name
apiVersion: v1
kind: Service
metadata:
  name: name-uppercase
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: Query
    port: 80
