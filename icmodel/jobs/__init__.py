"""Any job: data-parallel scaling, and a job that is known by its measured step."""
