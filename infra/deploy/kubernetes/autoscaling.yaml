# One worker for each waiting job that asks for one GPU, on top of those that are busy.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: baton-gpu-worker
spec:
  scaleTargetRef:
    name: baton-gpu-worker
  minReplicaCount: 0
  maxReplicaCount: 16
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # Every control plane reports the whole cluster, hence max and not sum.
        query: max(baton_queued_demand{gpus="1"}) + max(baton_workers{state="busy"})
        threshold: "1"
        # An outage of the control plane is no reason to scale to zero.
        ignoreNullValues: "false"
