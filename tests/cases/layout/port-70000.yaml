# stock 1.34.3 create: REJECTED
# expect: deny port-range
apiVersion: v1
kind: Service
metadata:
  name: port-70000
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 70000
