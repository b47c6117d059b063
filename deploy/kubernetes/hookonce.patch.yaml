# What ingest, worker and admin have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Makes the pause container the init, which reaps what `command` destinations leave behind.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: hookonce
          image: hookonce
          env:
            - { name: HOOKONCE_WATCH, value: "true" }
          envFrom:
            - secretRef: { name: hookonce }
          livenessProbe:
            httpGet: { path: /healthz, port: monitor }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: monitor }
            periodSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Whole folders, because Kubernetes never updates a subPath.
          volumeMounts:
            - { name: config, mountPath: /etc/hookonce, readOnly: true }
            - { name: secrets, mountPath: /run/hookonce/secrets, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: hookonce } }
        - { name: secrets, secret: { secretName: hookonce } }
        - { name: tmp, emptyDir: {} }
