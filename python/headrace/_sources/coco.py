"""Images with objects, in COCO's format."""

from __future__ import annotations

from typing import Literal

from headrace import _native
from headrace._dataset import Dataset
from headrace._paths import Path, as_path


class CocoDataset(Dataset):
    """A dict for each image of a COCO annotation file, in the file's order.

    It holds the image's `path`, `image_id`, `height` and `width`, and a row for each object in
    `boxes`, `labels`, `iscrowd` and `area`. `keypoints` has the shape `(objects, points, 3)`, and
    `masks` the shape `(objects, height, width)`. No image is read.

    Args:
        annotations: The JSON file, which may be compressed.
        images: The folder in which each image's `file_name` is found.
        box_format: `"xyxy"` gives two corners, as `hr.image` takes them. `"xywh"` is COCO's.
        masks: Whether to give masks; by default, if the file has any. `False` opens it sooner, and
            in less memory. An object with no segmentation has an empty mask.
        keypoints: Whether to give keypoints; by default, if the file has any. Those that an object
            lacks are zeros.
        crowds: `False` leaves out the objects that are marked as crowds.
        keep_empty: `False` leaves out the images that have no objects.
        contiguous_labels: Numbers the categories from 0, in the order of their ids. By default a
            label is the category's id.

    Attributes:
        class_names: The name of each label, as a dict.
        category_ids: The file's ids, sorted, so that `category_ids[label]` undoes
            `contiguous_labels`.
        keypoint_names: The name of each keypoint.
    """

    def __init__(
        self,
        annotations: Path,
        images: Path,
        *,
        box_format: Literal["xyxy", "xywh"] = "xyxy",
        masks: bool | None = None,
        keypoints: bool | None = None,
        crowds: bool = True,
        keep_empty: bool = True,
        contiguous_labels: bool = False,
    ) -> None:
        params = {
            "box_format": box_format,
            "masks": masks,
            "keypoints": keypoints,
            "skip_crowds": not crowds,
            "skip_empty": not keep_empty,
            "contiguous_labels": bool(contiguous_labels),
        }
        super().__init__("coco", params, values=[as_path(annotations), as_path(images)])
        names = dict(_native.coco_categories(self._plan))
        self.category_ids = list(names)
        self.class_names = dict(enumerate(names.values())) if contiguous_labels else names
        self.keypoint_names = _native.coco_keypoint_names(self._plan)
