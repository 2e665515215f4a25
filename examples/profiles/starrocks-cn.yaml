# All four ports come from the profile.
apiVersion: v1
kind: Service
metadata:
  name: starrocks-cn
  annotations:
    portkeeper.io/profile: starrocks-cn
spec:
  selector: {app: starrocks-cn}
