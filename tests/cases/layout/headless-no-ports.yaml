# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: headless-no-ports
spec:
  type: ClusterIP
  selector:
    app: demo
  ports: []
  clusterIP: None
