# stock 1.34.3 create: REJECTED
# expect: deny no-ports
apiVersion: v1
kind: Service
metadata:
  name: no-ports
spec:
  type: ClusterIP
  selector:
    app: demo
  ports: []
