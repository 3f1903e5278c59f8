"""Any other string."""

from hf_apneap.kinds.kind import Kind


class Other(Kind):
    name = "other"
    labels = "company companyname organization organisation org misc"
    shared = True
