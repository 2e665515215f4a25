# stock 1.34.3 create: WARNED
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: headless-session-affinity
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 80
  clusterIP: None
  sessionAffinity: ClientIP
