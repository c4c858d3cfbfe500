# Allocations of a Slurm cluster as Baton's machines. Copy this folder, and see docs/slurm.md.
pools:
  - name: slurm
    # The compute nodes must reach the head at this address.
    join_url: http://head.example.org:8080
    # Any flags of sbatch: the partition, account and size of one allocation.
    start: ./start.sh --partition=gpu --account=my-lab --gres=gpu:1 --cpus-per-task=8 --mem=64G --time=4:00:00
    # What those flags get you.
    offers: { gpus: 1, vram_gb: 24, ram_gb: 64, slots: 1, labels: { site: slurm } }
    stop: ./stop.sh
    list: ./list.sh
    max: 4
    idle_seconds: 120
    # How long an allocation may wait in Slurm's queue.
    join_timeout_seconds: 86400
    # env:
    #   SUBMIT_SHELL: ssh -o BatchMode=yes me@login.example.org bash -l
    #   NODE_SETUP: . /etc/profile && module load python
    #   WORKER_FLAGS: --mount /data
