# A Jetson Orin with a CSI camera, wired to an ArduPilot flight controller. docs/live.md describes each key.

# TreeScout adds the conversion to BGR and the sink.
source: >-
  nvarguscamerasrc sensor-id=0 exposuretimerange="34000 2000000"
  ! video/x-raw(memory:NVMM),width=1920,height=1080,framerate=30/1
  ! nvvidconv ! video/x-raw,format=BGRx

camera:
  field_of_view_deg: 62     # across the picture, for your lens in this sensor mode
  delay_s: 0.08             # from an exposure until its frame arrives

mount:
  gimbal: none              # fixed under the airframe, with the top of the picture towards the nose
  lever_m: [0, 0, 0.15]     # from the flight controller to the lens: forward, right, down

# For TELEM2, set SERIAL2_PROTOCOL to 2 and SERIAL2_BAUD to 921.
mavlink:
  endpoint: /dev/ttyTHS1
  baud: 921600
  status_every_s: 15

service:
  status_file: /run/treescout/status.json
