# Added to compose.yaml, gives each daemon an NVIDIA GPU of its own.

services:
  raycastd-0:
    command: [--device, gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu, graphics, utility]}]
  raycastd-1:
    command: [--device, gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["1"], capabilities: [gpu, graphics, utility]}]
  raycastd-2:
    command: [--device, gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["2"], capabilities: [gpu, graphics, utility]}]
