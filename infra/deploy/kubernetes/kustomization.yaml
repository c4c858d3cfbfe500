apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: baton
resources:
  - control-plane.yaml
  - gpu-workers.yaml
  # With KEDA and Prometheus, add autoscaling.yaml.
images:
  - name: baton
    newName: registry.example.com/baton
    newTag: 0.2.0
