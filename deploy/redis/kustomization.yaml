# Gives the Kubernetes manifests the same settings as Compose.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: redis
    files: [redis.conf]
