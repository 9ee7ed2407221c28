format_version: 1
finder:
  licence: CC-BY-NC-4.0
  trained_on:
  - name: crowns/bonn-urban
    licence: CC-BY-NC-4.0
    credit: City of Bonn imagery, labelled by Hackathon-Bonn participants
  - name: crowns/neon-partial
    licence: CC-BY-4.0
    credit: NEON imagery; labels from Roboflow's Tree-Top-View
  - name: crowns/neon-yellowstone
    licence: CC-BY-4.0
    credit: NEON imagery, labelled by the Weecology lab
  - name: crowns/oil-palm
    licence: CC-BY-4.0
    credit: Roboflow's palm tree detection v2, by seipppp
  - name: crowns/planted-forest
    licence: MIT
    credit: Wang et al. 2025
  - name: flights/brighton-beach
    licence: BSD-2-Clause
    credit: Piero Toffanin
  - name: flights/garfield-park
    licence: CC0-1.0
    credit: OpenDroneMap
  - name: facebook/sam2.1-hiera-tiny
    licence: Apache-2.0
    credit: Meta AI
  - name: facebook/dinov2-small
    licence: Apache-2.0
    credit: Meta AI
  - name: species/alive-dead/crops.csv
    licence: MIT
    credit: Ben Weinstein; NEON imagery
  - name: timm/mobilenetv3_small_100.lamb_in1k
    licence: Apache-2.0
    credit: Ross Wightman; trained on ImageNet-1k
  accuracy:
    validation box F1, bonn-urban: 0.69
    validation box F1, neon-partial: 0.567
    validation box F1, neon-yellowstone: 0.738
  gsd_m: 0.1
  threshold: 0.38
treespecvit:
  licence: CC-BY-NC-4.0
  trained_on:
  - name: flights/brighton-beach
    licence: BSD-2-Clause
    credit: Piero Toffanin
  - name: flights/garfield-park
    licence: CC0-1.0
    credit: OpenDroneMap
  - name: crowns/bonn-urban
    licence: CC-BY-NC-4.0
    credit: City of Bonn imagery, labelled by Hackathon-Bonn participants
  - name: crowns/neon-partial
    licence: CC-BY-4.0
    credit: NEON imagery; labels from Roboflow's Tree-Top-View
  - name: crowns/neon-yellowstone
    licence: CC-BY-4.0
    credit: NEON imagery, labelled by the Weecology lab
  - name: crowns/oil-palm
    licence: CC-BY-4.0
    credit: Roboflow's palm tree detection v2, by seipppp
  - name: crowns/planted-forest
    licence: MIT
    credit: Wang et al. 2025
  - name: facebook/dinov2-small
    licence: Apache-2.0
    credit: Meta AI
  - name: timm/mobilenetv3_small_100.lamb_in1k
    licence: Apache-2.0
    credit: Ross Wightman; trained on ImageNet-1k
  accuracy: {}
  architecture:
    variant: lite
    bsm: true
    fgf: true
    glf: true
  input_px: 96
  crop_margin: 0.0
  crop_gsd_m: 0.05
  embedding_size: 384
  backbone_id: cf690a641c7db982
head:
  licence: CC-BY-NC-4.0
  trained_on:
  - name: species/idtrees/crops.csv
    licence: CC-BY-4.0
    credit: IDTReeS 2020 competition; NEON field crews
  accuracy:
    held-out macro-F1: 0.374
    held-out calibration error: 0.064
    held-out share named: 0.278
    held-out precision when named: 0.868
  backbone_id: cf690a641c7db982
  species:
  - Acer rubrum L.
  - Amelanchier laevis Wiegand
  - Nyssa sylvatica Marshall
  - Pinus palustris Mill.
  - Quercus alba L.
  - Quercus coccinea
  - Quercus laevis Walter
  - Quercus rubra L.
  temperature: 4.298
  min_confidence:
  - 1.0
  - 1.0
  - 1.0
  - 0.5
  - 1.0
  - 1.0
  - 1.0
  - 1.0
  min_likeness: 0.6561
  regions:
  - name: Mountain Lake, Virginia
    lat: 37.395
    lon: -80.53
    radius_km: 6.0
  - name: Ordway-Swisher, Florida
    lat: 29.7
    lon: -81.98
    radius_km: 5.0
gates:
  finder.int8.onnx:
    measure: crown F1 against FP32 at IoU 0.7
    value: 0.9711
    required: 0.93
    int8_share: 0.974
    reference_error: 0.0663
    method: percentile ranges, channel equalisation, bias correction
    float_layers:
    - node_conv2d_1
    - node_conv2d_2
  treespecvit.int8.onnx:
    measure: median cosine to FP32
    value: 0.9994
    required: 0.99
    int8_share: 0.965
    reference_error: 0.1073
    method: mse ranges, channel equalisation, bias correction
    float_layers: []
files:
  finder.fp16.onnx: 2d324fad2c1a1dd880a6bf11a79cd47654c13d18ba73d1fbf63c6f2df237c0df
  finder.fp32.onnx: 43f80cb27e8ba21e5b2db6d2e278a2b20634152767ad9fd8cc8a127b78a6b568
  finder.int8.onnx: 840b4fcfc133f4d43de57055c12054676f48667561d17c1d663df6f863085f1f
  finder.safetensors: 5469042240c66d9acf5a7d03ccf0bbc928456a7d2d0932249748077294230540
  head.npz: d2461e3934e69684e137ed294bcfcd624ad7fc17869aa0a84702020494120b92
  reference.npz: 3f33af5805b3bae52a824f5a2906adcc35270768b13c46b9b2f6657c8b1ee02f
  treespecvit.fp16.onnx: 70b97e0d6e9ff91219f7fd4c717ff28ce4fa094d0bfce27f502b499f4758dc4e
  treespecvit.fp32.onnx: 94982b8f9c17de3e4dd8a058c5e98c23b95d61455fe403d3915d6c3973f4f541
  treespecvit.int8.onnx: f75c41bab8679abd7c0b68d0c85faae5045f2bd05b31c157216502121c4f093a
  treespecvit.safetensors: cf690a641c7db98210158935a2ce5f67fde748b4ff130762efd7dec1d6044e1d
