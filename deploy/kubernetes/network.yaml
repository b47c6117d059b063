# NATS and Redis take connections only from this namespace. KEDA may also read NATS's
# monitoring port, which has no password.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: servers
spec:
  podSelector:
    matchExpressions:
      - { key: app, operator: In, values: [nats, redis] }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: keda }
      ports:
        - port: 8222
