# stock 1.34.3 create: REJECTED
# expect: deny duplicate-port-name
apiVersion: v1
kind: Service
metadata:
  name: dup-name
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 80
  - name: a
    port: 81
