# stock 1.34.3 create: WARNED
# expect: warn external-ips
apiVersion: v1
kind: Service
metadata:
  name: externalip-leading-zeros
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 80
  externalIPs:
  - 192.000.002.011
