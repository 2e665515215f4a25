# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: externalname-is-ip
spec:
  type: ExternalName
  ports:
  - name: a
    port: 80
  externalName: 192.0.2.7
