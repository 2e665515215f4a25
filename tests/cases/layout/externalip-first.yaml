# stock 1.34.3 create: SILENT
# expect: warn external-ips
apiVersion: v1
kind: Service
metadata:
  name: externalip-first
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 443
  externalIPs:
  - 192.0.2.10
