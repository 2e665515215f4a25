# stock 1.34.3 create: REJECTED
# expect: deny external-ip-address
apiVersion: v1
kind: Service
metadata:
  name: externalip-loopback
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 80
  externalIPs:
  - 127.0.0.1
