//! Installing, watching, securing and upgrading the extension.
