# stock 1.34.3 create: REJECTED
# expect: deny duplicate-port
apiVersion: v1
kind: Service
metadata:
  name: dup-port-proto
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 80
  - name: b
    port: 80
