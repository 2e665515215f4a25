# stock 1.34.3 create: SILENT
# expect: warn external-ips
apiVersion: v1
kind: Service
metadata:
  name: externalip-in-service-cidr
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 53
  externalIPs:
  - 10.96.0.10
