"""What users would run in TreeScout's place. It sets one job up, and does it once for each line that it reads.

The networks have random weights, so nothing is downloaded. They find nothing, which spares them their post-processing.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

sys.modules["openvino_telemetry"] = None
os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": ".", "HF_HUB_OFFLINE": "1"}

import cv2  # noqa: E402
import numpy as np  # noqa: E402

REDUCED = {1: cv2.IMREAD_COLOR, 2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4}
BATCH = 4  # crops
PATCH_PX = 400  # DeepForest's default


def decoded(frames):
    """On two threads, and at a reduced scale where TreeScout uses one that OpenCV has."""
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(lambda frame: cv2.imread(frame["path"], REDUCED[frame["reduction"]]), frames)


def assembled(frames, crop_px):
    """Ultralytics' nano segmentation model, and then MobileViT-XS on each of the given crowns, both on OpenVINO."""
    import openvino
    import timm
    import torch
    import ultralytics

    ultralytics.settings.update(sync=False)
    size = (32 * np.ceil(np.median([frame["size_px"][::-1] for frame in frames], axis=0) / 32)).astype(int).tolist()
    exported = ultralytics.YOLO("yolo11n-seg.yaml").export(format="openvino", imgsz=size)
    segment = ultralytics.YOLO(exported, task="segment")
    example = torch.zeros(BATCH, 3, crop_px, crop_px)
    model = openvino.convert_model(timm.create_model("mobilevit_xs").eval(), example_input=example, input=example.shape)
    classifier = openvino.AsyncInferQueue(openvino.compile_model(model, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"}))

    def work():
        crops = []
        for frame, image in zip(frames, decoded(frames), strict=True):
            segment(image, imgsz=size, verbose=False)
            crops += [image[top:bottom, left:right] for left, top, right, bottom in frame["boxes_px"]]
            while len(crops) >= BATCH:
                classifier.start_async(cv2.dnn.blobFromImages(crops[:BATCH], 1 / 255, (crop_px, crop_px), swapRB=True))
                del crops[:BATCH]
        classifier.wait_all()

    return work


def deepforest(frames, crop_px):
    """`predict_tile` on each image, once it is resampled to 10 cm."""
    from deepforest import main
    from torchvision.models.detection import retinanet_resnet50_fpn

    network = retinanet_resnet50_fpn(weights=None, weights_backbone=None, num_classes=1)
    model = main.deepforest(
        model=network, config_args={"model": {"name": None}, "num_classes": 1, "label_dict": {"Tree": 0}}
    )

    def work():
        for frame, image in zip(frames, decoded(frames), strict=True):
            image = cv2.resize(image, frame["size_px"], interpolation=cv2.INTER_AREA)[..., ::-1]
            model.predict_tile(image=image.astype(np.float32), patch_size=min(PATCH_PX, *image.shape[:2]))

    return work


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    job = {"assembled": assembled, "deepforest": deepforest}[sys.argv[1]](**json.loads(input()))
    print("ready", file=answers, flush=True)
    for _ in sys.stdin:
        job()
        print("done", file=answers, flush=True)
