# All four ports come from the profile.
apiVersion: v1
kind: Service
metadata:
  name: starrocks-be
  annotations:
    portkeeper.io/profile: starrocks-be
spec:
  selector: {app: starrocks-be}
  clusterIP: None
