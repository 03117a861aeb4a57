"""Small DICOM files."""

from pydicom import Dataset, uid

AXIAL, CORONAL = [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1]


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def dataset(pixels, syntax=uid.ExplicitVRLittleEndian, colour="MONOCHROME2", bits=None, **more):
    made = item(SOPClassUID=uid.CTImageStorage, Modality="CT", PatientName="Secret^Patient", **more)
    made.set_pixel_data(pixels, colour, bits or 8 * pixels.itemsize)
    made.file_meta.TransferSyntaxUID = syntax
    return made


def save(made, path):
    made.save_as(path, enforce_file_format=True)


def save_slice(path, pixels, z, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    usual = {"SeriesInstanceUID": "1.2", "ImageOrientationPatient": AXIAL, "PixelSpacing": [1, 1]}
    save(dataset(pixels, **{**usual, "ImagePositionPatient": [0, 0, z], **more}), path)
