"""Datasets that read files."""

from headrace._sources.listing import ImageFolderDataset
from headrace._sources.records import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset

__all__ = [
    "FixedLengthRecordDataset",
    "ImageFolderDataset",
    "TFRecordDataset",
    "TextLineDataset",
]
