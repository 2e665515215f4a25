# Port 80 is aimed at the listener of its name.
apiVersion: v1
kind: Service
metadata:
  name: starrocks-fe-proxy
  annotations:
    portkeeper.io/profile: starrocks-fe-proxy
spec:
  selector: {app: starrocks-fe-proxy}
  type: LoadBalancer
  ports:
    - {name: http-port, port: 80}
