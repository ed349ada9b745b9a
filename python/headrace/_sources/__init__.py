"""Datasets that read files."""

from headrace._sources.listing import ImageFolderDataset
from headrace._sources.records import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from headrace._sources.tables import CsvDataset, JsonLinesDataset, ParquetDataset, WebDataset

__all__ = [
    "CsvDataset",
    "FixedLengthRecordDataset",
    "ImageFolderDataset",
    "JsonLinesDataset",
    "ParquetDataset",
    "TFRecordDataset",
    "TextLineDataset",
    "WebDataset",
]
