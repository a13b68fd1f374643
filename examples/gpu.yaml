# An example of /etc/anysmi/gpu.yaml. Most machines need none: NVIDIA's, AMD's and Intel's cards, and the tools of ten
# other vendors, are read without it. adapters.md describes every key.
#
# Copy it there, owned and writable by root alone, edit it, and run `anysmi adapters check`.

gpuconf:
# The first entry that matches is used.

# A command of the site's own, which prints a line for each card:
# id, model, total MiB, temperature, free MiB, load, memory load, watts
- vendor: Acme
  discovery_file: /opt/acme/bin/acme-to-csv
  metrics_cmd: /opt/acme/bin/acme-to-csv
  fixed_devices: [/dev/acmectl]
  first_device: /dev/acme0

# A vendor's tool, read by rules, with no script between.
- vendor: Acme
  tool: [acme-smi, /opt/acme/bin/acme-smi]
  first_device: /dev/acme0
  commands:
  - rules:
    - table: '^\| Card'
      columns:
        id: Card
        name: Model
        temperature.gpu: Heat
        memory.used / memory.total: Memory
        utilization.gpu: Busy

# Built-in adapters to leave alone, by vendor; or all.
skip_adapters: []
