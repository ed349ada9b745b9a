"""Datasets that read files."""

from headrace._sources.coco import CocoDataset
from headrace._sources.listing import FolderDataset, ImageFolderDataset
from headrace._sources.records import (
    ArrayRecordDataset,
    FixedLengthRecordDataset,
    TextLineDataset,
    TFRecordDataset,
)
from headrace._sources.sounds import AudioFolderDataset
from headrace._sources.tables import (
    ArrowDataset,
    CsvDataset,
    JsonLinesDataset,
    ParquetDataset,
    WebDataset,
)
from headrace._sources.tfds import TfdsDataset
from headrace._sources.tokens import TokenDataset
from headrace._sources.videos import VideoFolderDataset

__all__ = [
    "ArrayRecordDataset",
    "ArrowDataset",
    "AudioFolderDataset",
    "CocoDataset",
    "CsvDataset",
    "FixedLengthRecordDataset",
    "FolderDataset",
    "ImageFolderDataset",
    "JsonLinesDataset",
    "ParquetDataset",
    "TFRecordDataset",
    "TextLineDataset",
    "TfdsDataset",
    "TokenDataset",
    "VideoFolderDataset",
    "WebDataset",
]
