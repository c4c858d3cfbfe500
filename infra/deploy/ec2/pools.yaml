# EC2 spot instances as Baton's machines. Copy this folder, and see docs/ec2.md.
pools:
  - name: spot
    # The instances must reach the head at this address.
    join_url: https://head.example.org
    # Any flags of `aws ec2 run-instances`, such as --subnet-id and --security-group-ids.
    start: >-
      ./start.sh --instance-type g5.2xlarge
      --image-id resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      --block-device-mappings 'DeviceName=/dev/sda1,Ebs={VolumeSize=200,VolumeType=gp3,DeleteOnTermination=true}'
    # What those flags get you.
    offers: { gpus: 1, vram_gb: 24, ram_gb: 32, slots: 1, labels: { site: cloud } }
    stop: ./stop.sh
    list: ./list.sh
    max: 4
    idle_seconds: 300
    env:
      # The head's own AWS_ variables do not reach these commands.
      AWS_PROFILE: baton-pool
      AWS_DEFAULT_REGION: us-east-1
      # Runs as root before the worker starts. Without bubblewrap, jobs have no sandbox.
      NODE_SETUP: apt-get update -q; apt-get install -qy -o DPkg::Lock::Timeout=120 bubblewrap
      # WORKER_FLAGS: --mount /data
