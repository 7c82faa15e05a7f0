# Your own machines, over SSH. Each needs Linux, rsync, and the same Python (3.11 or newer) with venv.
# Fill in the four marked lines, then from the top of ktray's source folder:
#   ray up cluster/ssh.yaml
#   ktray submit search_spaces/pretrain.yaml --cluster cluster/ssh.yaml
cluster_name: ktray-ssh
auth_mode: token

provider:
  type: local
  head_ip: HEAD_ADDRESS # fill in: as the workers reach it
  worker_ips: [WORKER_ADDRESS] # fill in
  # external_head_ip: the head's address from this computer, if that is another one

auth:
  ssh_user: USER # fill in
  ssh_private_key: ~/.ssh/ktray # fill in: a key without a passphrase; the head gets a copy, to reach the workers

file_mounts:
  ~/.ktray/source/ktray: ktray
  ~/.ktray/source/search_spaces: search_spaces
  ~/.ktray/source/pyproject.toml: pyproject.toml
  ~/.ktray/source/constraints.txt: constraints.txt
  ~/.ktray/source/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - test -x ~/.ktray/env/bin/pip || python3 -m venv ~/.ktray/env
  - ~/.ktray/env/bin/pip install --quiet --constraint ~/.ktray/source/constraints.txt ray==2.61.0 ~/.ktray/source
  # `ray down` and `ray exec` look for ray on the PATH.
  - grep -qs .ktray/env ~/.bashrc || printf '\n%s\n' 'PATH="$PATH:$HOME/.ktray/env/bin"' >> ~/.bashrc

head_start_ray_commands:
  - ~/.ktray/env/bin/ray stop
  # Version 2 of the autoscaler never starts the workers of a `local` provider.
  - >-
    source ~/.ktray/env/bin/activate; ulimit -n 65536;
    export RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled;
    head=$(python -c 'import json, socket, sys; print(socket.gethostbyname(json.load(sys.stdin)["provider"]["head_ip"]))' < ~/ray_bootstrap_config.yaml);
    ray start --head --node-ip-address="$head" --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ~/.ktray/env/bin/ray stop
  - >-
    source ~/.ktray/env/bin/activate; ulimit -n 65536;
    export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled;
    ray start --address="$RAY_HEAD_IP:6379"
