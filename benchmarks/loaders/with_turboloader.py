"""TurboLoader's fused path, which reads JPEGs from one archive and decodes only the crop."""

import itertools
from collections.abc import Iterator

import turboloader

from benchmarks import workloads as w
from benchmarks.workloads import Batch, Job


def batches(job: Job, layout: str) -> Iterator[Batch]:
    labels = job.array("archive_labels")
    loader = turboloader.DataLoader(
        str(job.folder / "archive.tar"),
        batch_size=job.batch,
        image_size=w.CROP,
        output_format=layout,
        transform=turboloader.ImageNetNormalize(),
        shuffle=True,
        drop_last=True,
        train_aug=True,
        antialias=True,
    )
    for epoch in itertools.count():
        loader.set_epoch(epoch)
        for images, about in loader:
            pixels = images.transpose(0, 2, 3, 1) if layout == "pytorch" else images
            yield pixels, labels[about["indices"]]
