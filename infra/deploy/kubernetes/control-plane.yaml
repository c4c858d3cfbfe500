apiVersion: apps/v1
kind: Deployment
metadata:
  name: baton-control-plane
spec:
  replicas: 2
  selector:
    matchLabels: { app: baton-control-plane }
  template:
    metadata:
      labels: { app: baton-control-plane }
    spec:
      # The service "baton" would otherwise set BATON_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: baton-control-plane }
      containers:
        - name: serve
          image: baton
          args: [serve, --host, 0.0.0.0]
          envFrom:
            - secretRef: { name: baton-backends }
            - secretRef: { name: baton-admin }
          ports:
            - { name: http, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 2
            failureThreshold: 30
          # Not /ready: a restart does not bring Redis or the store back.
          livenessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 5
          # A full store must leave the pods in the service, or nobody could purge it.
          readinessProbe:
            httpGet: { path: "/ready?writes=false", port: http }
            periodSeconds: 5
            timeoutSeconds: 6
          lifecycle:
            # Requests keep coming until every node has taken this pod out of the service.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
---
apiVersion: v1
kind: Service
metadata:
  name: baton
spec:
  selector: { app: baton-control-plane }
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: baton-control-plane
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: baton-control-plane }
