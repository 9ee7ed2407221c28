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
  - name: timm/mobilenetv3_small_100.lamb_in1k
    licence: Apache-2.0
    credit: Ross Wightman; trained on ImageNet-1k
  accuracy:
    validation box F1, bonn-urban: 0.676
    validation box F1, neon-partial: 0.706
    validation box F1, neon-yellowstone: 0.637
  gsd_m: 0.1
  threshold: 0.54
treespecvit:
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
  backbone_id: baef12f84249d736
head:
  licence: CC-BY-NC-4.0
  trained_on:
  - name: species/idtrees/crops.csv
    licence: CC-BY-4.0
    credit: IDTReeS 2020 competition; NEON field crews
  accuracy:
    cross-validated macro-F1: 0.286
    cross-validated share named: 0.225
    cross-validated precision when named: 0.851
  backbone_id: baef12f84249d736
  species:
  - Acer rubrum L.
  - Amelanchier laevis Wiegand
  - Nyssa sylvatica Marshall
  - Pinus palustris Mill.
  - Quercus alba L.
  - Quercus coccinea
  - Quercus laevis Walter
  - Quercus rubra L.
  - unknown
  temperature: 1.0176
  min_confidence:
  - 1.0
  - 1.0
  - 1.0
  - 0.6507
  - 1.0
  - 1.0
  - 1.0
  - 1.0
  - 1.0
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
    value: 0.9762
    required: 0.93
    int8_share: 1.0
    reference_error: 0.0475
    method: mse ranges, channel equalisation, bias correction
    float_layers: []
  treespecvit.int8.onnx:
    measure: median cosine to FP32
    value: 0.9988
    required: 0.99
    int8_share: 0.965
    reference_error: 0.1493
    method: mse ranges, channel equalisation, bias correction
    float_layers: []
files:
  finder.fp16.onnx: fc72e9e57a79f8064430c3d7b3dfac1088ef77b9e98b70f08a31090fd26aaf04
  finder.fp32.onnx: 448858cc707b223cc32b49a1ed479c4d52fad24e556ff412aa3f3e81832c1037
  finder.int8.onnx: c7de0395972cb1fd907a2471c9c82a8ed9551b760e2e952dba1479c590d5caf0
  finder.safetensors: cf80fb0b910ed6c279d161f1c3ccdd55fdd7d207d275d1784945c9ee588ba840
  head.npz: 2687627316f453f953ab9726482c63792565c96e8491e42e5478494f872c53ca
  reference.npz: 1d5a861e1be3743ef218a2533429eac8bbbb94e68d1892a1e256dee317868467
  treespecvit.fp16.onnx: ce6768cfcbff21979a7d41f51dd9052ab7be6dee567f99dec2d696efbe57913f
  treespecvit.fp32.onnx: 3f835db54b658b3c266a7a725f06d57814ac34a2ebe40d6ddf8ec94b9868276c
  treespecvit.int8.onnx: 0ac8797cdd291b67d78076254c52cdd54fb013da0e665dbb86ad6d093d09daf7
  treespecvit.safetensors: baef12f84249d736cad58d6069d588d6d3e439070ae3604f1c508a0f7b8f4a9d
